"""Be the rater in a blind study of the example pictures, then see how you ranked the systems.

Run it, open the link, and press Ctrl-C when you are done. Run it again to go on where you stopped.
"""

from pathlib import Path

import judgekit

study = Path("runs/rate-it-yourself")
if not study.exists():
    data = Path(__file__).parent / "tryon"
    print(judgekit.create_study(data, out=study, rubric="vton_v1", raters=["you"]).conclusion)

judgekit.serve_study(study, port=0, ready=lambda links: print("Open", links["you"], flush=True))

status = judgekit.study_status(study)
print(status.conclusion)
if status.inputs_finished:
    ratings = judgekit.export_study(study)
    print(ratings.pivot_table("score", "system", "dimension"))
