"""Tunes one problem ten times from nothing, then times the ten winners and the default afresh with plain pyopencl."""

import statistics
import tempfile

import lwstune
from tuning import device_kind, judge, kernel_of, on_device, the_queue, whole
from tuning_cases import CASES

if __name__ == "__main__":
    kind = device_kind()
    print(the_queue().device.name)
    for case in CASES:
        shape = case.shapes[kind][1]
        arguments, results = on_device(case.arguments(*shape)), []
        for seed in range(10):
            with tempfile.TemporaryDirectory() as folder:
                rt = lwstune.Runtime(the_queue(), f"{folder}/results.db")
                results.append(rt.tune(kernel_of(case), shape, *arguments, seed=seed))
        best, (default, *times) = judge(case, shape, [whole(results[0].default), *(whole(r.config) for r in results)])
        print(
            f"{case.name:10} winners within {max(times) / min(times) - 1:.1%} of one another,"
            f" {max(times) / best - 1:.1%} of the best; speed-up reported"
            f" {statistics.mean(result.speedup for result in results):.2f}x,"
            f" measured again {statistics.mean(default / each for each in times):.2f}x"
        )
