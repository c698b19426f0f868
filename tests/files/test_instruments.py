"""Made-up measurements in the layouts that instruments write need no option."""

from typing import NamedTuple

import numpy as np
import pytest

from equiquant.files import open_table
from equiquant.files.dialect import Dialect


class Export(NamedTuple):
    heading: str
    row: str
    """With the fields n (a count), t (a time) and v (the value)."""
    names: list[str]
    """Of the columns of numbers. The last holds the values."""
    beside: tuple[str, ...] = ()
    """What the first rows have in the field `side`."""
    footer: str = ""


LABVIEW = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nReader_Version\t2\nSeparator\tTab\nOperator\tKim\nDate\t2026/01/05\n"
    "***End_of_Header***\t\n\t\nChannels\t1\t\nSamples\t20\t\nY_Unit_Label\tVolts\t\nX_Dimension\tTime\t\nX0\t0\t\n"
    "Delta_X\t1\t\n***End_of_Header***\t\t\nX_Value\tStrain\tComment\n"
)
SIGLENT = "Record Length,Analog:20\nSample Interval,1.0E-03\nVertical Units,V,\nVertical Scale,+2.0E+00\n"
STAMP = "2026-01-05 10:00:00"

EXPORTS = {
    "Keysight": Export("x-axis,1\nsecond,Volt\n", "{t:+.3E},{v:+.5E}", ["x-axis", "1"]),
    "Keysight, two channels": Export("x-axis,1,2\nsecond,Volt,Volt\n", "{t},0,{v}", ["x-axis", "1", "2"]),
    "Keysight Infiniium": Export(
        "Revision:,0\nType:,interpolation\nPoints:,20\nXInc:,1E-3\nXUnits:,second\nYUnits:,Volt\nData:\n",
        "{t},{v}",
        ["0", "1"],
    ),
    "Rigol": Export("X,CH1,Start,Increment,\nSequence,Volt,-6.0e-03,1.0e-05\n", "{n},{v:.2e},", ["X", "CH1"]),
    "Rigol, no time": Export("CH1,Start,Increment,\nVolt,0.0e+00,1.0e-03\n", "{v:.2e},", ["CH1"]),
    "Rigol, older": Export("X,CH1,\nSecond,Volt,\n", "{t},{v},", ["X", "CH1"]),
    "Siglent": Export(SIGLENT + "Model,SDS\nSource,CH1\nSecond,Value\n", "{t},{v}", ["Source", "CH1"]),
    "Siglent, older": Export(SIGLENT + "Horizontal Scale, 0.0001\nSecond,Volt\n", "{t},{v}", ["Second", "Volt"]),
    "Siglent, two channels": Export(SIGLENT + "Second,Volt,Volt\n", "{t},0,{v}", ["Second", "Volt (1)", "Volt (2)"]),
    "Tektronix, beside": Export(
        "",
        "{side},,{t:12.6f},{v:10.5f},",
        ["3", "4"],
        ("Record Length,2.5e+03", "Sample Interval,1e-3", ",", "Source,CH1"),
    ),
    "Tektronix, above": Export(
        "Model,DPO\nFirmware Version,2.0\n\nPoint Format,Y\nRecord Length,20\nVertical Units,V\n,\nLabel,\nTIME,CH1\n",
        "{t},{v}",
        ["TIME", "CH1"],
    ),
    "LeCroy": Export(
        "LECROYWR,1234,Waveform\nSegments,1,SegmentSize,20\nSegment,TrigTime,TimeSinceSegment1\n"
        "#1,05-Jan-2026 10:00:00,0\nTime,Ampl\n",
        "{t},{v}",
        ["Time", "Ampl"],
    ),
    "PicoScope": Export("Time,Channel A\n(ms),(V)\n\n", "{t},{v}", ["Time", "Channel A"]),
    "Rohde & Schwarz": Export(
        "Type;FSV;\nVersion;1.7;\nMode;ANALYZER;\nSpan;1000.0;Hz\nDetector;RMS;\nValues;20;\n", "{n};{v};", ["0", "1"]
    ),
    "Yokogawa": Export(
        '"Model","DL"\n"BlockNumber",1\n"TraceName","CH1"\n"BlockSize",20\n"VUnit","V"\n"Time","10:00:00"\n\n',
        ",{v}",
        ["1"],
    ),
    "Digilent": Export(
        "#Digilent WaveForms\n#Sample rate: 8000Hz\n\nTime (s),C1 (V)\n", "{t},{v}", ["Time (s)", "C1 (V)"]
    ),
    "LabVIEW": Export(LABVIEW, "{t}\t{v}", ["X_Value", "Strain"]),
    "LabVIEW, no time": Export(LABVIEW, "\t{v}", ["Strain"]),
    "LabVIEW, decimal commas": Export(LABVIEW, "\t{comma}", ["Strain"]),
    "LabVIEW, a comment": Export(LABVIEW, "{t}\t{v}{side}", ["X_Value", "Strain"], ("\tpump on",)),
    "Campbell": Export(
        '"TOA5","Site","CR300"\n"TIMESTAMP","RECORD","Level"\n"TS","RN","furlongs"\n"","","Smp"\n',
        f'"{STAMP}",{{n}},{{v}}',
        ["RECORD", "Level"],
    ),
    "HOBO": Export(
        '"Plot Title: 7"\n"#","Date Time, GMT+01:00","Temp, °C","Coupler Attached","End Of File"\n',
        "{n},01/05/26 10:00:00 AM,{v}{side}",
        ["#", "Temp, °C"],
        (",Logged,", ",,"),
    ),
    "Graphtec": Export(
        "Vendor,GRAPHTEC\nSampling interval,1s\nTotal data points,20\nAMP settings\nCH,Signal name,Input\n"
        'CH1,"CH 1",TEMP\nData\nNumber,Date&Time,ms,CH1,Alarm\nNO.,Time,ms,degC,A1234\n',
        "{n},2026/01/05 10:00:00,0,{v:+},LLLL",
        ["Number", "ms", "CH1"],
    ),
    "Ocean Optics": Export(
        "Data from a.txt Node\n\nIntegration Time (sec): 1.0E-1\nNumber of Pixels: 20\n>>>>>Begin Spectral Data<<<<<\n",
        "{t}\t{v}",
        ["0", "1"],
        footer=">>>>>End Spectral Data<<<<<\n",
    ),
}


def values(count):
    return (np.arange(count) % 9 - 4) / 4 + 0.5


def text_of(export, count):
    no_setting = "," if export.row.startswith("{side}") else ""
    sides = [*export.beside, *[no_setting] * count]
    rows = [
        export.row.format(n=n, t=n / 1000 - 0.0005, v=v, comma=str(v).replace(".", ","), side=sides[n])
        for n, v in enumerate(values(count))
    ]
    return export.heading + "\n".join(rows) + "\n" + export.footer


def read(path, text):
    path.write_bytes(text.replace("\n", "\r\n").encode("cp1252"))
    table = open_table(path, Dialect(), notify=lambda message: None)
    return list(map(table.label, table.numeric)), np.concatenate(list(table.batches(table.numeric)))


@pytest.mark.parametrize("count", [6, 700])
@pytest.mark.parametrize("make", EXPORTS)
def test_an_export_gives_its_values(tmp_path, make, count):
    names, rows = read(tmp_path / "a.txt", text_of(EXPORTS[make], count))
    assert names == EXPORTS[make].names
    np.testing.assert_array_equal(rows[:, -1], values(count))


@pytest.mark.parametrize("make", ["Keysight", "Rigol", "Siglent", "Campbell", "LabVIEW", "LabVIEW, no time"])
def test_exports_may_be_joined(tmp_path, make):
    text = text_of(EXPORTS[make], 30)
    rows = read(tmp_path / "a.txt", text + text.replace("Samples\t20", "Samples\t30"))[1]
    np.testing.assert_array_equal(rows[:, -1], np.tile(values(30), 2))


def test_a_name_from_either_row_of_the_heading_may_be_asked_for(tmp_path):
    (path := tmp_path / "a.csv").write_text(text_of(EXPORTS["Siglent"], 20))
    for name in ("CH1", "Value"):
        assert open_table(path, Dialect(), [name]).find(name) == 1
