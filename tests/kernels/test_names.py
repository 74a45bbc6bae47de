import numpy as np

from hama_dask.kernels.text.names import Names


def test_names_are_numbered_as_a_dict_would(rng):
    letters = np.array(list("ab é語"))
    words = ["".join(rng.choice(letters, n)) for n in rng.integers(0, 19, 9000)]
    words += ["a", "a\0", "\0a", "x" * 50_000, "x" * 49_999 + "y"]
    want = {word: k for k, word in enumerate(dict.fromkeys(words))}
    names, others = Names(), Names()
    assert names.numbers_of(words[:4000]).tolist() == [want[word] for word in words[:4000]]
    theirs = others.numbers_of(words[3000:])
    assert names.merge(others)[theirs].tolist() == [want[word] for word in words[3000:]]
    labels, positions = names.ordered()
    assert labels.tolist() == sorted(want) and labels[positions].tolist() == list(want)
