"""Which of LLVM's passes optimize a module."""

import llvmlite.binding as llvm


def pipeline(target: llvm.TargetMachine, is_direct: bool = False) -> tuple[llvm.ModulePassManager, llvm.PassBuilder]:
    """Return the passes for a module, and the builder to run them with.

    Direct code, which `codegen.direct` has hoisted and vectorized, needs only its stack slots turned into registers.
    That takes a fortieth of the time of the whole pipeline.
    """
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = True
    options.slp_vectorization = True
    builder = llvm.create_pass_builder(target, options)
    if not is_direct:
        return builder.getModulePassManager(), builder
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_aggressive_dce_pass()
    return passes, builder
