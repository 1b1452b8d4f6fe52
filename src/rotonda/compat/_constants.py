"""Strings that programs take from LangGraph's modules of constants."""

from rotonda._base.context import RUNTIME_KEY

__version__ = "1.3.6"  # the release whose API this is, for packages that ask what they may use

CONF = "configurable"
CONFIG_KEY_READ = "__pregel_read"
CONFIG_KEY_RUNTIME = RUNTIME_KEY
CONFIG_KEY_SEND = "__pregel_send"

ERROR = "__error__"
INTERRUPT = "__interrupt__"
RESUME = "__resume__"
SCHEDULED = "__scheduled__"
TASKS = "__pregel_tasks"

NS_END = ":"
NS_SEP = "|"
