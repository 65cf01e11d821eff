"""Turns a function that describes a call into a method of each client and stream."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from ._call import Call

Function_co = TypeVar("Function_co", covariant=True)

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Future

    from typing_extensions import ParamSpec

    from . import AsyncClient, AsyncStream, Client, Stream

    P = ParamSpec("P")
    R = TypeVar("R")


class Method(Generic[Function_co]):
    """Stands for a method until `Caller` replaces it, and tells type checkers what it will give in each class."""

    def __init__(self, make_call: Function_co) -> None:
        self.make_call = make_call

    if TYPE_CHECKING:

        @overload
        def __get__(self: Method[Callable[P, Call[R]]], caller: Client, owner: Any) -> Callable[P, R]: ...
        @overload
        def __get__(self: Method[Callable[P, Call[R]]], caller: Stream, owner: Any) -> Callable[P, Future[R]]: ...
        @overload
        def __get__(
            self: Method[Callable[P, Call[R]]], caller: AsyncClient, owner: Any
        ) -> Callable[P, Coroutine[Any, Any, R]]: ...
        @overload
        def __get__(
            self: Method[Callable[P, Call[R]]], caller: AsyncStream, owner: Any
        ) -> Callable[P, asyncio.Future[R]]: ...
        @overload
        def __get__(self, caller: None, owner: Any) -> Callable[..., Any]: ...
        def __get__(self, caller: Any, owner: Any) -> Any: ...


class Caller:
    """A subclass that defines `_method(make_call)` gets the function that this gives for each `Method` it inherits."""

    _RETURNS = "{}"  # What its methods give, with {} for the call's result.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "_method" not in vars(cls):
            return
        for name, declared in inspect.getmembers(cls, lambda member: isinstance(member, Method)):
            method = vars(cls)["_method"].__func__(declared.make_call)
            _describe(method, declared.make_call, cls)
            setattr(cls, name, method)


def _describe(method: Any, make_call: Callable[..., object], owner: type[Caller]) -> None:
    """Makes help() and inspect show a method with its call's name, text and parameters."""
    signature = inspect.signature(make_call)
    result = signature.return_annotation.removeprefix("Call[").removesuffix("]")
    this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    method.__name__ = make_call.__name__
    method.__qualname__ = f"{owner.__name__}.{make_call.__name__}"
    method.__doc__ = make_call.__doc__
    method.__signature__ = signature.replace(
        parameters=[this, *signature.parameters.values()], return_annotation=owner._RETURNS.format(result)
    )
