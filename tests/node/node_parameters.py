"""Reads and sets a running node's parameters."""

from rcl_interfaces import srv
from rclpy.parameter import Parameter, parameter_value_to_python


def get(detector, *names):
    reply = detector.call(srv.GetParameters, "get_parameters", names=names)
    return [parameter_value_to_python(value) for value in reply.values]


def as_messages(values):
    return [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]


def put(detector, **values):
    """The reason for each refusal, or None."""
    reply = detector.call(srv.SetParameters, "set_parameters", parameters=as_messages(values))
    return [None if result.successful else result.reason for result in reply.results]
