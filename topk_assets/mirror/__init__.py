"""A copy of a build in another place, and reading it back.

A copy that has anything to do takes these steps, and the next one completes it if it is cut short.

1. Write `.topk/unfinished`. While that exists, a mirror that is opened as a folder is refused.
2. Note in `.topk/mirror.json` that the copy is unfinished, and each file's old and new SHA-256.
   Readers of a URL go by this: without the right to list a bucket, a missing file looks forbidden.
3. Copy the changed files, then delete those of ours that the build no longer has.
4. Copy the manifests, remove `.topk/unfinished`, and note each file's ETag or time and the end.
"""
