import random
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from memhorizon.core.errors import InputError
from memhorizon.tasks.datasets.formats import read_histories
from tests.datafiles import locomo, longmemeval, write

MORNING, EVENING, DAY = datetime(2026, 3, 2, 9, 30), datetime(2026, 3, 2, 21, 30), datetime(2026, 3, 2)
UNIX = int(MORNING.replace(tzinfo=UTC).timestamp())


def record(*dates, **more):
    said = [{"time": date, "messages": [{"role": "user", "content": str(date)}]} for date in dates]
    return {"id": "mine", "conversations": said, "questions": []} | more


@pytest.fixture
def read(tmp_path):
    """Reads a file with a record for each date."""

    def call(*dates, **more):
        path = write(tmp_path / "data", *(record(date, **more) for date in dates))
        return [history.conversations[0].time for history in read_histories(path)]

    return call


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        *(
            (written, MORNING)
            for written in (
                *(
                    "2 Mar 2026 09:30",
                    "02.03.2026 09:30",
                    "2.3.2026, 9.30 Uhr",
                    "02.03.26 09:30",
                    "02-Mar-26 09:30",
                ),
                *("2026/03/02 (Mon) 09:30", "2026/3/2  9:30:00", "2026/03/02 (月) 09:30"),
                *(
                    "9:30 am on 2 March, 2026",
                    "Monday, March 2nd, 2026 at 9:30 a.m.",
                    "the 2nd of March 2026 9h30",
                ),
                *(
                    "Mon, 02 Mar 2026 09:30:00 +0100",
                    "Mon Mar  2 09:30:00 2026",
                    "Mon Mar 2 09:30:00 PST 2026",
                ),
                *(
                    "Mon Mar 02 2026 09:30:00 GMT+0100 (Central European Standard Time)",
                    "2 MAR 26 09:30",
                    "2026-03-02 09.30",
                ),
                *("02/Mar/2026:09:30:00 +0100", "2026-03-02 09:30:00 +0000 UTC", "2026-03-02 09:30 CST"),
                *("2026-03-02T09:30:00+01:00[Europe/Paris]", "2026-03-02t09:30:00z", "2026-03-02_09-30-00"),
                *(
                    "20260302T093000Z",
                    "20260302093000",
                    202603020930,
                    "20260302 09:30",
                    " 2026-03-02 09:30:00,000 ",
                ),
                *(
                    "2. März 2026 09:30",
                    "2 de marzo de 2026, 9:30",
                    "2 марта 2026 года, 09:30",
                    "2026年3月2日 9:30",
                ),
                *(
                    "lundi 2 mars 2026 à 09:30",
                    "Mon 02/03/2026 09:30",
                    "03/02/2026 (Monday) 09:30",
                    "09:30 02.03.2026",
                ),
                *(UNIX, str(UNIX), float(UNIX), UNIX * 10**3, str(UNIX * 10**3), UNIX * 10**6, UNIX * 10**9),
            )
        ),
        *(
            (written, EVENING)
            for written in ("Mar 2, 2026, 9:30\u202fPM", "2 Mar 2026 9.30pm", "2026-03-02 9:30 PM")
        ),
        *(
            (written, DAY)
            for written in ("20260302", 20260302, "2026-03-02", "2026.03.02", "02MAR2026", "2026-W10-1")
        ),
        *(("March 2, 2026 12 AM", DAY), ("2026 Mar 2", DAY), ("2. 3. 2026", DAY), ("2 March '26", DAY)),
        (f"{UNIX}.000200", MORNING.replace(microsecond=200)),
        (UNIX + 0.25, MORNING.replace(microsecond=250_000)),
        ("12:05 PM on 8 Sept 2023", datetime(2023, 9, 8, 12, 5)),
        ("09:30 OCT 2 2026", datetime(2026, 10, 2, 9, 30)),
        ("1700011200000", datetime(2023, 11, 15, 1, 20)),  # its digits also spell a day in 1700
        *(
            (written, EVENING)
            for written in (
                "2026/3/2 下午9:30:00",
                "2026年3月2日 午後9時30分",
                "2026. 3. 2. 오후 9:30",
                "2026年3月2日21时30分",
                "2026年3月2日 星期一 晚上9點半",
                "2026/3/2 (下午) 9:30",
                "2026년 3월 2일 월요일 오후 9시 반",
            )
        ),
        ("2026年3月2日 月曜日 午後3時", datetime(2026, 3, 2, 15)),
        ("2026年3月2日 午後0:05", datetime(2026, 3, 2, 12, 5)),
        ("2026년 3월 2일 오전 12시 5분", datetime(2026, 3, 2, 0, 5)),
        ("14/03/26", datetime(2026, 3, 14)),
        ("3/14/99", datetime(1999, 3, 14)),
        ("1 Jan 68", datetime(2068, 1, 1)),
        ("03/03/2026", datetime(2026, 3, 3)),
    ],
)
def test_a_plain_date_is_read(read, written, expected):
    assert read(written) == [expected]


@pytest.mark.parametrize(
    "written",
    [
        *(
            "2023/13/05",
            "May 2023",
            "2 May",
            "Mar 2 09:30",
            "Tuesday",
            "9:05",
            "yesterday",
            "2 days ago",
            "2026",
        ),
        *(
            "13:05 pm on 8 May, 2023",
            "1:65 pm on 8 May, 2023",
            "30 February 2023",
            "1:05 pm on 8 Monday, 2023",
        ),
        *(
            0,
            3,
            -1,
            46083.4,
            17140112000,
            10**40,
            "1e99",
            True,
            [2026, 3, 2],
            "20261302",
            "2026-03",
            "x" * 10**6,
        ),
        *("2 März", "März 2026", "vor 2 Tagen 2026", "2026. 3. 2. 오후 19:30", "2. März 2026 9:30 abends"),
        *("2026-03-02 09:30 Mars/Olympus", "2026-03-02 09:30+99:00", "2026-03-02 09:30 tonight"),
    ],
    ids=lambda written: str(written)[:40],
)
def test_a_partial_or_impossible_date_is_never_guessed(read, written):
    with pytest.raises(InputError, match=r"record 1: conversations\[0\].time: .* is not a date"):
        read(written)


@pytest.mark.parametrize(
    ("dates", "first"),
    [
        (("02/03/2026", "14/03/2026"), DAY),
        (("03/02/2026", "2026/12/01", "3/14/2026 9:30 PM"), DAY),
        (("02-03-2026", "14-03-2026"), DAY),
        (("02/03/26", "14/03/26"), DAY),
        (("03.02.2026", "03.14.2026"), DAY),
        (("26-03-02", "99-03-02"), DAY),
        (("2026030209", "2026123123", "1999123123"), None),
        (("2026030209", "2026030299"), datetime.fromtimestamp(2026030209, UTC).replace(tzinfo=None)),
        (("2 listopada 2026", "2 grudnia 2026"), datetime(2026, 11, 2)),
        (("2. listopada 2026.", "2. prosinca 2026."), datetime(2026, 10, 2)),
        (("02/03/2026", "03/04/2026", "2026-03-14", "14.03.2026"), None),
        (("02/03/2026", "14/03/2026", "03/14/2026"), None),
        (("26/03/02", "26/03/14"), None),
        (("26-03-14",), None),
    ],
)
def test_the_whole_file_decides_or_is_refused(read, dates, first):
    if first:
        assert read(*dates)[0] == first
    else:
        with pytest.raises(
            InputError, match=rf"record 1: conversations\[0\].time: '{dates[0]}' may be 20.* or 20"
        ):
            read(*dates)


def test_a_file_in_doubt_can_state_its_order(read):
    with pytest.raises(InputError, match='day and month are in doubt, so add "date_order"'):
        read("02/03/2026")
    assert read("02/03/2026", date_order="DMY") == read("03/02/2026", date_order="mdy") == [DAY]
    assert read("26/03/02", date_order="YMD") == [DAY]


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%y %H.%M",
        "%d %b %y %H:%M",
        "%b %d %y %I:%M%p",
        "%Y%m%d%H%M",
    ],
)
def test_what_strftime_writes_reads_back(read, form):
    rng = random.Random(0)
    times = [datetime(2023, 1, 1) + timedelta(minutes=rng.randrange(10**6)) for _ in range(300)]
    assert read(*(each.strftime(form) for each in times)) == times


def test_any_date_field_of_any_format_can_settle_the_order(tmp_path):
    asked = record("02/03/2026", questions=[{"question": "?", "answer": "a", "time": "14/03/2026"}])
    theirs = longmemeval(question_date="14/03/2026", haystack_dates=["02/03/2026"] * 3)
    third = locomo()
    third["conversation"] |= {"session_2_date_time": "02/03/2026", "session_10_date_time": "14/03/2026"}
    for data in (asked, theirs, third):
        repairs = Counter()
        assert next(read_histories(write(tmp_path / "data", data), repairs)).conversations[0].time == DAY
        assert any("read day first" in repair for repair in repairs)


def test_the_machines_zone_changes_nothing(read, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "PST8PDT")
        time.tzset()
        found = read(UNIX + 60, "2 Mar 2026 09:31 PST", "2. März 2026 09:31")
    time.tzset()
    assert found == [MORNING.replace(minute=31)] * 3


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (("2026-03-02T05:00Z", "2026-03-02T09:00+09:00"), ["03-02 00:00", "03-02 05:00"]),
        (("2 Mar 2026 09:00 EST", "2 Mar 2026 12:00 GMT+1"), ["03-02 11:00", "03-02 14:00"]),
        (("2026-03-02T00:30+01:00", "2026-07-02T00:30+02:00"), ["03-02 00:30", "07-02 00:30"]),
        (("2026-10-25T02:45+02:00", "2026-10-25T02:15+01:00"), ["10-25 00:45", "10-25 01:15"]),
        (("2026-03-02 09:00 Europe/Paris", "2026-03-02 09:00 Asia/Tokyo"), ["03-02 00:00", "03-02 08:00"]),
        (("2026-04-01", UNIX), ["03-02 09:30", "04-01 00:00"]),
    ],
)
def test_times_in_several_zones_are_put_on_one_clock(tmp_path, dates, expected):
    (history,) = read_histories(write(tmp_path / "data", record(*dates)))
    assert [f"{each.time:%m-%d %H:%M}" for each in history.conversations] == expected
