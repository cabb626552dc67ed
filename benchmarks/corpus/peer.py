"""python -m benchmarks.corpus.peer INPUT OUTPUT WORK WORKERS: the four stages of datatrove's MinHash."""

import os
import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter
from datatrove.utils.word_tokenizers import WordTokenizer


class Spaces(WordTokenizer):
    """Far quicker than its default, spaCy. It has removed the punctuation by then."""

    def word_tokenize(self, text: str) -> list[str]:
        return text.split()

    def sent_tokenize(self, text: str) -> list[str]:
        raise NotImplementedError

    span_tokenize = sent_tokenize


def main(crawl: str, output: str, work: str, workers: str) -> None:
    shards, buckets = len(os.listdir(crawl)), minhash.MinhashConfig().num_buckets
    signatures, pairs, dropped = (f"{work}/{name}" for name in ("signatures", "pairs", "dropped"))
    stages = [
        (shards, [JsonlReader(crawl), minhash.MinhashDedupSignature(signatures, language=Spaces())]),
        (buckets, [minhash.MinhashDedupBuckets(signatures, pairs, lines_to_buffer=10_000)]),
        (1, [minhash.MinhashDedupCluster(pairs, dropped, lines_to_buffer=10_000)]),
        (shards, [JsonlReader(crawl), minhash.MinhashDedupFilter(dropped), JsonlWriter(output)]),
    ]
    for number, (tasks, steps) in enumerate(stages):
        width, logs = min(int(workers), tasks), f"{work}/logs-{number}"
        LocalPipelineExecutor(steps, tasks, width, logs, start_method="fork").run()


if __name__ == "__main__":
    main(*sys.argv[1:])
