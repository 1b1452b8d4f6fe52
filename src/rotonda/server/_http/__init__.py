"""The ASGI app: the gate that every request passes, the routes, and running under uvicorn."""
