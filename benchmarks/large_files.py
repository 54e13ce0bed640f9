"""Peak memory on large inputs, as a ratio to a peer on the same files.

`txst data add` with a museum's table, beside pandas only reading it; and `txst dub score`, beside sacreBLEU's command.
"""

import argparse
import csv
import random
import sys
import tempfile
from pathlib import Path

from curation import TXST, measure, write_jpegs

WORDS = "la casa tiene un río viejo donde cantan los niños cada mañana antes del trabajo y nadie vuelve tarde".split()


def write_table(path: Path, rows: int) -> None:
    """Shaped like the Met's: 54 columns, some of numbers and some of prose, and about 500 bytes a row."""
    draw = random.Random(0)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["Object Number", "Object ID", "Artist Display Name", "Year", *map("Field {}".format, range(50))]
        )
        for row in range(rows):
            prose = [" ".join(draw.choices(WORDS, k=7)) + f", {row}" for _ in range(10)]
            artist = f"Painter {chr(65 + row % 26)}{chr(97 + row % 7)}"
            writer.writerow([f"1979.486.{row}", row, artist, draw.randint(1500, 1950), *prose, *[""] * 40])


def write_lines(path: Path, megabytes: int) -> None:
    draw = random.Random(path.name)
    path.write_text("".join(" ".join(draw.choices(WORDS, k=7)) + ".\n" for _ in range(megabytes * 26_000)))


def compare(name: str, command: list[str], peer: str, peers_command: list[str], folder: Path) -> None:
    (seconds, megabytes), (_, peers) = measure(command, folder), measure(peers_command, folder)
    print(f"{name}: {megabytes:.0f} MB in {seconds:.0f} s, which is {megabytes / peers:.2f} of {peer}'s {peers:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--megabytes", type=int, default=4, help="of each file that is scored")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        write_jpegs(root / "art", 2000, (160, 128))
        write_table(table := root / "objects.csv", options.rows)
        measure([*TXST, "init", "workspace"], root)
        compare(
            f"{options.rows:,} rows, {table.stat().st_size / 1e6:.0f} MB",
            [*TXST, "data", "add", "artists", str(root / "art"), "--labels", str(table)],
            "pandas",
            [sys.executable, "-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", str(table)],
            root / "workspace",
        )
        for part in (parts := ("source", "reference", "output")):
            write_lines(root / f"{part}.txt", options.megabytes)
        compare(
            f"dub score, {(root / 'source.txt').stat().st_size / 1e6:.1f} MB a file",
            [*TXST, "dub", "score", *(f"--{part}={part}.txt" for part in parts)],
            "sacreBLEU",
            [sys.executable, "-m", "sacrebleu", "reference.txt", "-i", "output.txt", "-m", "bleu", "chrf"],
            root,
        )


if __name__ == "__main__":
    main()
