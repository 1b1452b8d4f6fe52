"""The eager schedule: a task starts when what leads to it has finished, on the state as that left it.

While branches run ahead of each other, their tasks are records of the checkpoint where they parted. Once they
have met again, each depth gets its checkpoint.
"""
