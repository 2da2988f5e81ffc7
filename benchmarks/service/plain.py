"""The service to beat: FastAPI, fp32 MiniLM through fastembed, and numpy, written as a tutorial would."""

import argparse

import numpy as np
import uvicorn
from fastapi import FastAPI
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from pydantic import BaseModel

from toolbudget import load_tools
from toolbudget.ranking import hub


class Query(BaseModel):
    query: str


def make_app(path, threads):
    source = ModelSource(hf=hub.BASE_MODEL)
    TextEmbedding.add_custom_model("plain", PoolingType.MEAN, True, source, dim=384, model_file=hub.BASE_FILE)
    model = TextEmbedding("plain", specific_model_path=str(hub.download_base()), threads=threads)
    tools = [{"name": one.name, "description": one.description, "parameters": one.schema} for one in load_tools(path)]
    vectors = np.array(list(model.embed([f"{one['name']}: {one['description']}"[:200] for one in tools], 8)))
    app = FastAPI()

    @app.get("/readyz")
    def ready() -> dict:
        return {}

    @app.post("/v1/route")
    def route(body: Query) -> dict:
        scores = vectors @ next(iter(model.embed([body.query])))
        return {"tools": [tools[at] for at in np.argsort(-scores)[:5]]}

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    parser.add_argument("--tools")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    uvicorn.run(make_app(options.tools, options.threads), port=options.port, access_log=False)
