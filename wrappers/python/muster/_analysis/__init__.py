"""`python -m muster report`: from the ranks' statistics files to who holds the job up.

Nothing here needs a GPU, NCCL or the native library.
"""
