"""A token is `name.team.group...`. A team shares what its members make."""

from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def member(authorization):
    token = (authorization or "").removeprefix("Bearer ")
    if token.count(".") < 1:
        raise Auth.exceptions.HTTPException(401, "Who is this?")
    name, team, *groups = token.split(".")
    return {"identity": name, "team": team, "permissions": groups, "github_token": f"never-stored-{name}"}


@auth.on
async def own_team(ctx, value):
    value["metadata"]["team"] = ctx.user.team
    return {"team": ctx.user["team"]}


@auth.on.store
async def own_shelf(ctx, value):
    value["namespace"] = (ctx.user.team, *value["namespace"])
