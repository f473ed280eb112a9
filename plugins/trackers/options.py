"""Options that several recipes share, with the ranges that tuning searches."""

from typing import Annotated

from mottrack import Range

MinScore = Annotated[float, Range(0.05, 0.9), "boxes must score above this"]
HighScore = Annotated[float, Range(0.2, 0.9), "boxes above this are matched first"]
LowScore = Annotated[float, Range(0.01, 0.3), "boxes must score above this"]
BirthScore = Annotated[float, Range(0.2, 0.95), "the score needed to start a track"]
MinIou = Annotated[float, Range(0.05, 0.6), "the overlap that a match needs"]
Limit = Annotated[float, Range(0.5, 0.98), "a match in the first stage must cost less"]
MinHits = Annotated[int, Range(1, 5), "matches in a row before a track is shown"]
LostSeconds = Annotated[float, Range(0.03, 4.0, log=True), "how long a lost track is kept"]
Gallery = Annotated[int, Range(1, 100, log=True), "embeddings kept per track"]
Momentum = Annotated[float, Range(0.5, 0.99), "the share of the old appearance in the running average"]
TurnWeight = Annotated[float, Range(0.0, 0.6), "the weight of a change of direction"]
AppearanceLimit = Annotated[float | None, "a fixed cosine distance; by default it is set without labels"]
FalseAcceptRate = Annotated[
    float, Range(0.002, 0.4, log=True), "the share of other objects that the label-free appearance limit admits"
]
