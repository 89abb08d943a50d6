"""Turns Gitea's reviews and comments into one list."""

from datetime import datetime

from orchestra.git.forges.gitea import models
from orchestra.git.forges.interface import Comment, Verdict

_VERDICTS: dict[str, Verdict] = {"APPROVED": "approved", "REQUEST_CHANGES": "changes requested"}


def is_submitted(review: models.Review) -> bool:
    """The list of reviews also has drafts, and requests for a review."""
    return review.state in ("COMMENT", *_VERDICTS)


def in_order(reviews: list[models.Review], lines: list[models.Comment], others: list[models.Comment]) -> list[Comment]:
    found: list[tuple[datetime, Comment]] = []
    for review in reviews:
        author, verdict = models.login_of(review.user), None if review.dismissed else _VERDICTS.get(review.state)
        comment = Comment(id=f"review-{review.id}", author=author, body=review.body or "", verdict=verdict)
        found.append((review.submitted_at, comment))
    # A conversation is all the comments on one side of one line.
    places = set[tuple[str | None, str]]()
    for each in sorted(lines, key=lambda each: each.id):
        side = "new_position" if each.position else "old_position"
        comment = Comment(
            id=f"line-{each.id}",
            author=models.login_of(each.user),
            body=each.body or "",
            path=each.path,
            line=each.position or each.original_position or None,
            is_reply=(place := (each.path, f"{side} {each.position or each.original_position}")) in places,
            conversation=side,
        )
        places.add(place)
        found.append((each.created_at, comment))
    for each in others:
        comment = Comment(id=f"comment-{each.id}", author=models.login_of(each.user), body=each.body or "")
        found.append((each.created_at, comment))
    return [comment for _, comment in sorted(found, key=lambda pair: pair[0]) if comment.body or comment.verdict]
