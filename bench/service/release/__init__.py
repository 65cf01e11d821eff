"""This build beside an earlier release, on the workloads whose figures that release has published."""
