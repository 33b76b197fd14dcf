"""Register Capsa with an agent's client, and check what is registered."""

from capsa.clients.checking import Registration, check_registrations
from capsa.clients.installing import SetupReport, connect, remove, set_up

__all__ = ["Registration", "SetupReport", "check_registrations", "connect", "remove", "set_up"]
