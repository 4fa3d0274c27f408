"""A copy of a build in another place, and reading it back.

A copy that has anything to do takes these steps, and the next one completes it if it is cut short.

1. Write `.topk/unfinished`. While that exists, loaders and `topk verify` refuse the mirror.
2. Note the old and new SHA-256 of each file in `.topk/mirror.json`, the list of what is ours.
3. Copy the changed files, then delete those of ours that the build no longer has.
4. Copy the manifests, note each file's ETag or time, and remove `.topk/unfinished`.
"""
