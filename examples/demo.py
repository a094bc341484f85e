"""The main job on real data: fit a table with the command, then predict new rows.

The table is the Wisconsin breast cancer set (Wolberg, Street and Mangasarian), which comes
with scikit-learn. Usage: python demo.py FOLDER
"""

import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_breast_cancer

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
data = load_breast_cancer(as_frame=True)
table = data.data.assign(diagnosis=data.target_names[data.target]).sample(frac=1, random_state=0)
table.iloc[8:].to_csv(folder / "tumours.csv", index=False)
table.iloc[:8].to_csv(folder / "new_rows.csv", index=False)

for command in (
    "feedfwd fit tumours.csv --target diagnosis --output tumours.ffwd",
    "feedfwd predict tumours.ffwd new_rows.csv --keep diagnosis --output predictions.csv",
):
    print(f"\n$ {command}", flush=True)
    subprocess.run(shlex.split(command), cwd=folder, check=True)
print(f"\n{pd.read_csv(folder / 'predictions.csv').round(3).to_string(index=False)}")
