"""What other packages may use of `remote`, beside its public names."""

from rotonda.remote._wire import RemoteException, encode

__all__ = ["RemoteException", "encode"]
