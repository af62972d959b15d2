"""Runs that share a memory or a list take turns, on the platform and on one machine."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dataset_merge import MergeError, merge
from dataset_merge.doors.python import merging
from tests.doors.test_command_line import COMMAND, ENVIRONMENT
from tests.helpers import PRICES, ats, keyed
from tests.stand_in.simulation import Fault, run_together

MEMORY = {'fields': ['key'], 'memoryName': 'seen', 'parallelPushes': 1, 'uploadBatchSize': 10}
INTO_ALL = MEMORY | {'outputDatasetId': 'all'}


def killed(world, job, fault=Fault.KILL_AFTER):
    """A run of 50 rows that is stopped at its third append."""
    world.fail(lambda request: request.is_append, 3, fault)
    return world.prepare({'rawData': keyed(range(50)), **job}, prices=PRICES).start()


def secs_taken(world, action):
    began = world.clock.now
    action()
    return world.clock.now - began


def markers(world):
    return [key for key in world.store_named('seen').records if key.startswith('TURN-')]


def test_the_turn_of_a_dead_run_lapses_within_a_minute_and_its_rows_are_not_repeated(world, caplog):
    dead = killed(world, INTO_ALL)
    following = world.prepare({'rawData': keyed(range(60)), **INTO_ALL}, prices=PRICES)
    assert 30 < secs_taken(world, following.start) < 60
    assert 'Another run is using the memory "seen"' in caplog.text
    assert (following.charged, dead.finish().status) == (30, 'SUCCEEDED')
    assert ats(world.dataset_named('all').rows) == list(range(60))
    assert [key for key in world.store_named('seen').records if not key.startswith('MEMORY')] == []


def test_a_marker_from_long_ago_holds_nobody_up(world):
    world.add_store('seen').records[f'TURN-holds-1-{int(time.time() - 60) * 1000}-ab-gone'] = b'true'
    assert secs_taken(world, lambda: world.run(rawData=keyed('a'), **MEMORY)) < 5
    assert markers(world) == []


def test_a_dry_run_takes_no_turn(world):
    killed(world, MEMORY)
    before = dict(world.store_named('seen').records)
    assert secs_taken(world, lambda: world.run(rawData=keyed('a'), dryRun=True, **MEMORY)) < 5
    assert world.store_named('seen').records == before


@pytest.mark.parametrize('fault', [Fault.KILL_AFTER, Fault.MIGRATE])
def test_a_restarted_run_goes_before_one_that_waits(world, fault):
    restarted = killed(world, MEMORY, fault)
    waiting = world.prepare({'rawData': keyed(range(60)), **MEMORY})
    run_together(waiting, restarted)
    assert (ats(restarted.rows), ats(waiting.rows)) == (list(range(50)), list(range(50, 60)))


def test_a_run_that_is_stopped_while_it_waits_checkpoints(world):
    killed(world, INTO_ALL)
    held = markers(world)
    world.fail(lambda request: 'prefix=TURN' in request.url, 4, Fault.ABORT)
    waiting = world.prepare({'rawData': keyed('a'), **INTO_ALL}).start()
    assert (waiting.status, markers(world)) == ('CHECKPOINTED', held)
    assert waiting.finish().summary['rows']['written'] == 1


def test_a_long_run_keeps_its_turn(world):
    slow, waiting = (world.prepare({'rawData': keyed(range(200)), **MEMORY}) for _ in range(2))
    appends = []

    def lose_every_other_append(request):
        appends.extend([request] * request.is_append)
        return Fault.ERROR_BEFORE if request.is_append and len(appends) % 2 and len(appends) < 12 else None

    world.intercept = lose_every_other_append
    assert secs_taken(world, lambda: run_together(slow, waiting)) > 150
    assert sorted(ats(slow.rows + waiting.rows)) == list(range(200))


def test_a_run_that_is_cut_off_from_its_markers_stops_before_it_doubles_a_row(world):
    runs = [world.prepare({'rawData': keyed(range(50)), **INTO_ALL}) for _ in range(2)]
    cut_off = []

    def cut_the_first_writer_off(request):
        if request.is_append and not cut_off:
            cut_off.extend([request.sender, world.clock.now + 70])
        is_cut_off = cut_off and request.sender is cut_off[0] and world.clock.now < cut_off[1]
        return Fault.NO_CONNECTION if is_cut_off and not request.is_append else None

    world.intercept = cut_the_first_writer_off
    for run in run_together(*runs):
        assert run.finish().status == 'SUCCEEDED'
    assert sorted(ats(world.dataset_named('all').rows)) == list(range(50))


def test_what_a_dead_run_appended_can_be_forgotten(world):
    killed(world, INTO_ALL)
    world.run(job='forget', rawData=keyed([3]), fields=['key'], memoryName='seen')
    assert ats(world.output(keyed(range(32)), **MEMORY)) == [3, 30, 31]


def test_rows_whose_keys_were_edited_are_not_taken_for_delivered_ones(world):
    killed(world, INTO_ALL | {'query': 'SELECT key + 100 AS key'})
    assert world.run(rawData=keyed([100, 101]), **INTO_ALL).summary['rows']['written'] == 2


def test_another_writers_row_is_not_kept_from_another_output(world):
    killed(world, INTO_ALL)
    world.run(rawData=keyed([99]), outputDatasetId='all')
    assert ats(world.output(keyed([99]), **MEMORY)) == [0]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_commands_that_share_a_file_and_a_memory_take_turns(folder):
    commands = []
    for at in range(3):
        merge(keyed([*range(100), f'only {at}']), to=f'{at}.jsonl')
        commands.append([COMMAND, f'{at}.jsonl', '-f', 'key', '-o', 'list.csv', '--upsert', '-q'])
        commands.append([COMMAND, f'{at}.jsonl', '-f', 'key', '--memory', 'seen', '-q'])
    running = [subprocess.Popen(each, stdout=subprocess.PIPE, env=ENVIRONMENT) for each in commands]
    printed = b''.join(process.communicate()[0] for process in running).splitlines()
    assert [process.returncode for process in running] == [0] * 6
    assert (len(printed), len(list(merge('list.csv')))) == (103, 103)
    assert list(folder.rglob('*TURN*')) == []


def test_threads_that_share_a_memory_take_turns(folder):
    with ThreadPoolExecutor(3) as threads:
        results = threads.map(lambda _: list(merge(keyed(range(99)), fields=['key'], memory_name='seen')), range(3))
    assert sorted(map(len, results)) == [0, 0, 99]


@pytest.mark.parametrize('has_a_past', [False, True])
def test_a_result_that_another_run_has_overtaken_gives_no_row_twice(folder, has_a_past):
    def job(keys):
        return merge(keyed(keys), fields=['key'], memory_name='seen')

    if has_a_past:
        list(job('z'))
    first = job('ab')
    second = job('bc')
    assert [row['key'] for row in first] == ['a', 'b']
    with pytest.raises(MergeError, match='STATE_MISMATCH'):
        next(iter(second))
    assert [row['key'] for row in job('bc')] == ['c']
    assert [row['key'] for row in first] == ['a', 'b']
    assert list(folder.rglob('*TURN*')) == []


def test_a_job_inside_the_loop_over_another_with_its_memory_is_refused(folder):
    def job(keys, memory='seen'):
        return merge(keyed(keys), fields=['key'], memory_name=memory)

    begun_before = job('bc')
    outer = iter(job('ab'))
    next(outer)
    for start in (lambda: job('bc'), lambda: list(begun_before)):
        with pytest.raises(MergeError, match='STATE_MISMATCH'):
            start()
    assert len(list(job('bc', 'another'))) == 2
    assert [row['key'] for row in [*outer, *job('abc')]] == ['b', 'c']


def test_a_result_that_is_read_late_has_its_turn_back(folder, monkeypatch):
    monkeypatch.setattr(merging, 'LAPSE_SECS', 0)
    result = merge(keyed('ab'), fields=['key'], memory_name='seen')
    while list(folder.rglob('*TURN*')):
        time.sleep(0.01)
    rows = iter(result)
    next(rows)
    assert list(folder.rglob('*TURN-holds*'))
    assert len(list(rows)) == 1
    assert list(merge(keyed('ab'), fields=['key'], memory_name='seen')) == []


def test_a_result_that_nobody_reads_holds_no_run_up_for_long(folder, monkeypatch):
    def job():
        return merge(keyed('ab'), fields=['key'], memory_name='seen')

    unread = [job(), job()]
    monkeypatch.setattr(merging, 'LAPSE_SECS', 0.1)
    unread.append(job())
    with ThreadPoolExecutor(1) as thread:
        assert len(thread.submit(lambda: list(job())).result()) == 2
    assert list(folder.rglob('*TURN*')) == []
