"""A board's export, which also serves to show that nothing on it has changed."""


def exported(fleet, *options):
    result = fleet.cli("export", *options)
    assert result.exit_code == 0, result.stderr
    return result.stdout_bytes
