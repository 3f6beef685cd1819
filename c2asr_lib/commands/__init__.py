"""Each command's flags, and what it does. Heavy imports wait inside, so that --help and typos answer at once."""

from . import benchmark, grading, lessons, own_data, reporting, sweeping, training

# In the order of the help.
DECLARATIONS = (
    lessons.declare_init,
    lessons.declare_notebooks,
    grading.declare_grade,
    training.declare_run,
    training.declare_tune,
    own_data.declare_check_data,
    sweeping.declare_sweep,
    reporting.declare_evaluate,
    reporting.declare_table,
    reporting.declare_report,
    benchmark.declare_bench,
)
