from .commands import expenses

expenses()
