from taskctl.cli.importing import DryRun, File, Project, Ready, import_file


def command(file: File, dry_run: DryRun = False, ready: Ready = False, project: Project = None) -> None:
    """Import beads issues, with their dependencies, parents, comments and labels.

    Example: taskctl import beads .beads/issues.jsonl --dry-run
    """
    from taskctl.transfer.beads import read_beads

    import_file("beads", file, read_beads, dry_run, ready, project)
