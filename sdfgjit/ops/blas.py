"""TRANSITION: the old classes of the IR, until their users have moved to `ops.products`."""

from typing import Any

from sdfgjit.ops import products
from sdfgjit.ops.fortran import PREFIXES as PREFIXES
from sdfgjit.ops.products import Product as Product
from sdfgjit.ops.products import is_one as is_one


class _Old(type):
    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        keywords["is_symmetric"] = cls.__name__ == "Syrk"
        return Product(*arguments, **keywords)

    def __instancecheck__(cls, node: Any) -> bool:
        return products.is_product(node, getattr(products, cls.__name__))

    def __subclasscheck__(cls, kind: type) -> bool:
        return kind is Product

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is Product

    def __hash__(cls) -> int:
        return hash(Product)


Gemm: Any = _Old("Gemm", (), {})
Syrk: Any = _Old("Syrk", (), {})
Gemv: Any = _Old("Gemv", (), {})
Dot: Any = _Old("Dot", (), {})
Axpy: Any = _Old("Axpy", (), {})
