from taskctl.cli.importing import DryRun, File, Project, Ready, import_file


def command(file: File, dry_run: DryRun = False, ready: Ready = False, project: Project = None) -> None:
    """Import a Taskwarrior export, with its dependencies, annotations and tags.

    Example: task export | taskctl import taskwarrior -
    """
    from taskctl.transfer.taskwarrior import read_taskwarrior

    import_file("taskwarrior", file, read_taskwarrior, dry_run, ready, project)
