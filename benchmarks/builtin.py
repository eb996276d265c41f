from benchmarks.suites.builtin import load_cases as load_cases
