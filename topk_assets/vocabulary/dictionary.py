"""Lemmas and inflections of lowercase English words, from lemminflect."""

Entry = dict[str, tuple[str, ...]]


def lemmas_of(word: str) -> Entry:
    """Lemmas by part of speech.

    >>> lemmas_of("saw")
    {'NOUN': ('saw',), 'VERB': ('see', 'saw')}
    """
    import lemminflect

    return dict(lemminflect.getAllLemmas(word))


def inflections_of(lemma: str) -> Entry:
    """Forms by Penn Treebank tag.

    >>> inflections_of("child")
    {'NNS': ('children',), 'NN': ('child',)}
    """
    import lemminflect

    return dict(lemminflect.getAllInflections(lemma))
