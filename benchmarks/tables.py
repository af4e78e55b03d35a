"""Markdown tables, printed a row at a time because a row can take minutes."""


def show(title, head, rows):
    print(f"\n### {title}\n\n| {' | '.join(head)} |\n{'|---' * len(head)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def milliseconds(seconds):
    return f"{seconds * 1e3:,.{0 if seconds >= 0.1 else 1 if seconds >= 0.01 else 2}f}"


def times(ratio):
    return f"{ratio:,.{0 if ratio >= 10 else 1}f}x"
