from taskctl.cli.output import show
from taskctl.programs.own_process import require_own_process

ALIASES = ("project ls", "projects")


def command() -> None:
    """List this host's projects, with the landed commits that you have yet to merge.

    Example: taskctl project list
    """
    require_own_process()
    from taskctl.config.host import load_config
    from taskctl.projects.registry import describe

    config = load_config()
    columns = ("name", "path", "land_on", "check", "reviewer", "unmerged_commits", "problem")
    show({"items": [describe(config, name) for name in config.file.projects]}, columns, already_done=False)
