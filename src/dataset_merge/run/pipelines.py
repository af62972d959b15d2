"""What a pipeline adds to the plan. It is frozen with the plan, so a resumed run sees the same pipeline and inputs."""

from dataset_merge.door import Door
from dataset_merge.errors import Code, RunError
from dataset_merge.machine import MB
from dataset_merge.recipe.problems import invalid
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.sources.access import find_dataset, reading_dataset
from dataset_merge.sources.download import Downloader
from dataset_merge.sources.plan import Plan
from dataset_merge.sources.planner import doubled, none_found
from dataset_merge.sources.references import Reference, parse_reference, without_query
from dataset_merge.sources.wanted import COMPARED, DECISIONS, FILTER, MAIN, MASTER, File

DOCUMENT_BYTES_MAX = MB
DOWNLOAD_SECS_MAX = 30


async def download_pipeline(url: str, door: Door) -> str:
    shown = without_query(url)
    downloader = Downloader(door.token, door.api_urls)
    if not downloader.is_allowed(url):
        raise invalid(['"pipelineUrl" should be an https link'])
    path = door.machine.new_file('.json')
    if not await downloader.download(url, path, bytes_max=DOCUMENT_BYTES_MAX, secs_max=DOWNLOAD_SECS_MAX):
        raise RunError(Code.SOURCE_NOT_FOUND, f'There is no pipeline at "{shown}". Check "pipelineUrl".')
    try:
        return path.read_text('utf-8-sig')
    except UnicodeError:
        raise invalid([f'The pipeline at "{shown}" is not UTF-8 text. Save it as UTF-8']) from None


async def match_datasets(recipe: Recipe, plan: Plan, door: Door) -> dict[str, str]:
    """Ties the datasets that steps name to those that the run was given. Gives the plan's group for each name."""
    problems = []
    groups = dict[str, str]()
    if recipe.stated_source:
        main = {str(index): {each.label, each.dataset_id} for index, each in plan.group().items()}
        if await _which(recipe.stated_source, main, door) is None or len(main) > 1:
            problems.append(
                'The pipeline has a "source" that is not the run\'s one source. Name the same dataset, or leave it out'
            )
    labels = {
        group: _label(wanted[0])
        for group, wanted in recipe.sources.groups.items()
        if group not in (MAIN, FILTER, MASTER, COMPARED, DECISIONS)
    }
    given = {
        group: {label, *(source.dataset_id for source in plan.group(group).values())} for group, label in labels.items()
    }
    for name, text in recipe.other_datasets.items():
        if text and (group := await _which(text, given, door)):
            groups[name] = group
        elif text:
            problems.append(
                f'The pipeline input "{name}" is not in "additionalDatasetIds". Add it there, so that the run may '
                'read it'
            )
    spare = [reference for reference in given if reference not in groups.values()]
    unnamed = recipe.other_datasets.keys() - groups.keys()
    if len(spare) != len(unnamed) and not problems:
        wanted = ", and one more for the join's section" if unnamed else '. Move any other to "datasetIds"'
        problems.append(f'"additionalDatasetIds" should hold just the pipeline\'s "inputs"{wanted}')
    if problems:
        raise invalid(problems)
    groups |= dict(zip(unnamed, spare, strict=True))
    others = [step.other_datasets for step in recipe.steps if step.other_datasets]
    if recipe.sources.appends_to_output:
        _refuse_to_add_the_output(
            plan, [groups[name] for each in others if each.adds_their_rows for name in each.names]
        )
    joined = [groups[name] for each in others if each.keys for name in each.names]
    if missing := [labels[group] for group in joined if len(plan.group(group)) < len(recipe.sources.groups[group])]:
        raise none_found(missing)
    return groups


def _refuse_to_add_the_output(plan: Plan, added_groups: list[str]) -> None:
    """A union or a full join that reads the output would append the output's own rows to it."""
    for group in added_groups:
        for source in plan.group(group).values():
            if source.is_own_output:
                raise doubled(source, 'Write to another dataset, or set "outputWrite" to "replace".')


def _label(wanted: object) -> str:
    if isinstance(wanted, File):
        return parse_reference(wanted.location).text
    return wanted.text if isinstance(wanted, Reference) else ''


async def _which(text: str, datasets: dict[str, set[str | None]], door: Door) -> str | None:
    """Gives the key of the dataset that `text` refers to. A pipeline may use a name where the input has an ID."""
    reference = parse_reference(text)
    known_as = reference.text
    if datasets and not any(known_as in names for names in datasets.values()):
        with reading_dataset(reference.text):
            found = await find_dataset(door.storage, reference)
        known_as = found.id if found else known_as
    return next((which for which, names in datasets.items() if known_as in names), None)
