"""Which of LLVM's passes optimize a module."""

import llvmlite.binding as llvm


def run_passes(module: llvm.ModuleRef, target: llvm.TargetMachine) -> None:
    """Optimize and vectorize a module in place. Several threads may do so at once, each with its own target."""
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = True
    options.slp_vectorization = True
    builder = llvm.create_pass_builder(target, options)
    builder.getModulePassManager().run(module, builder)
