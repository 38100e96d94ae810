"""The verb that is a job step. Nothing heavy is imported."""

from epitomic.tasks.entry import Entry

ENTRIES = {
    "heat-map": Entry(
        "Show how unusual each place is, against the images that an index was built from.",
        "epitomic.tasks.retrieval.unusual:HeatTask",
        kinds=("index",),
    )
}
