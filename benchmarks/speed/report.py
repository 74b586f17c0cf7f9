"""Prints the results as rows of Markdown, in the form that docs/performance.md has them."""

missed = []
_headings = []


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*columns):
    """Starts a table, unless the last one has the same columns."""
    if _headings[-1:] == [columns]:
        return
    _headings.append(columns)
    print()
    row(*columns)
    print("|---" * len(columns) + "|")


def report(measure, figure, target="", is_met=True):
    heading("measure", "result", "target")
    row(measure, figure, target if is_met else f"{target}, missed")
    if not is_met:
        missed.append(measure)


def compare(measure, ours, other, unit, limit):
    figure = f"{ours:.3g} {unit} against {other:.3g} {unit}: {ours / other:.2f}×"
    report(measure, figure, f"{limit}×", ours / other <= limit)
