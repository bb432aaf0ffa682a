"""`judgekit judges`."""

from judgekit.cli._options import AsJson, ConfigFile, command_app

app = command_app()


@app.command()
def judges(as_json: AsJson = False, config: ConfigFile = None) -> None:
    """List the judges, their lineage, and what each needs here."""
    from judgekit.cli._figures import show_figures
    from judgekit.cli._terminal import show, show_json
    from judgekit.output.results import Table
    from judgekit.scoring.catalogue import list_judges

    listed = list_judges(config)
    if as_json:
        show_json({"judges": [vars(j) | {"lineage": j.lineage.model_dump()} for j in listed]})
        return
    rows = [
        [
            j.name,
            f"{j.backend}:{j.model}" if j.model else "",
            j.lineage.vendor or "unknown",
            j.lineage.family or "unknown",
            ", ".join(j.lineage.derived_from) or "-",
            "no" if j.missing else "yes",
        ]
        for j in listed
    ]
    header = ["judge", "runs as", "vendor", "family", "built on", "ready"]
    show_figures(Table("judges", "Judges", header, rows))
    needs: dict[str, list[str]] = {}
    for judge in listed:
        needs.setdefault(judge.missing or judge.notice, []).append(judge.name)
    for need, names in needs.items():
        if need:
            show(f"{', '.join(names)}: {need}")
    show('"Ready" means that libraries and keys are present; no key or download was tried.')
