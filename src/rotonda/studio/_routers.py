"""What the server mounts."""

from rotonda.studio import _continuing, _history, _overview, _pages

ROUTERS = [module.router for module in (_history, _overview, _continuing, _pages)]
