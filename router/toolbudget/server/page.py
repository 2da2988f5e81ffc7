"""The page at `/`: plain files from the package, which call the same API as any other client."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

router = APIRouter(include_in_schema=False)
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir() if path.suffix in _TYPES}
_HEADERS = {
    # Tool text is untrusted. Trusted Types makes the browser itself refuse to parse any string as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-cache",
    "Referrer-Policy": "same-origin",
}


@router.get("/")
def page() -> Response:
    return page_file("index.html")


@router.get("/page/{name}")
def page_file(name: str) -> Response:
    if not (path := _FILES.get(name)):
        raise HTTPException(404, "the page has no such file")
    return Response(path.read_bytes(), headers=_HEADERS, media_type=_TYPES[path.suffix])
