"""One definition of each operation serves both clients, with the right type in each."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from urlseen.api.client.asynchronous import AsyncDriver
from urlseen.api.client.blocking import BlockingDriver
from urlseen.api.client.protocol import Plan, Service, T

P = ParamSpec("P")
Driver = TypeVar("Driver", bound=BlockingDriver | AsyncDriver)


class Routes(Generic[Driver]):
    """A group of operations, and the driver that carries them out."""

    def __init__(self, service: Service, driver: Driver) -> None:
        self._service = service
        self._driver: Driver = driver


class operation(Generic[P, T]):
    """Turn a method that is a plan into one that blocks, or returns a coroutine, as its driver does."""

    def __init__(self, plan: Callable[Concatenate[Any, P], Plan[T]]) -> None:
        @functools.wraps(plan)
        def method(routes: Routes[Any], /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return routes._driver.run(plan(routes, *args, **kwargs))

        self.__doc__ = plan.__doc__
        self.plan = plan
        self._method = method

    @overload
    def __get__(self, routes: None, owner: type) -> Self: ...
    @overload
    def __get__(self, routes: Routes[BlockingDriver], owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, routes: Routes[AsyncDriver], owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, routes: Routes[Any] | None, owner: type) -> Any:
        return self if routes is None else self._method.__get__(routes, owner)
