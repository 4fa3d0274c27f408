"""datatrove's four stages of MinHash with their defaults: CORPUS OUT.

Run it with a Python that has `datatrove[io]`, `spacy`, `nltk`, `regex`, `tokenizers`, `orjson` and
`xxhash<4`.
"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import ParquetReader
from datatrove.pipeline.writers import ParquetWriter

if __name__ == "__main__":
    corpus, out = sys.argv[1:]
    signatures, buckets, ids = (f"{out}/{name}" for name in ("signatures", "buckets", "ids"))
    keeping = [ParquetReader(corpus), minhash.MinhashDedupFilter(ids), ParquetWriter(f"{out}/data")]
    stages = [
        ([ParquetReader(corpus), minhash.MinhashDedupSignature(signatures)], 1),
        ([minhash.MinhashDedupBuckets(signatures, buckets)], minhash.MinhashConfig().num_buckets),
        ([minhash.MinhashDedupCluster(buckets, ids)], 1),
        (keeping, 1),
    ]
    for number, (steps, tasks) in enumerate(stages):
        logs = f"{out}/logs/{number}"
        LocalPipelineExecutor(steps, tasks=tasks, workers=1, logging_dir=logs).run()
