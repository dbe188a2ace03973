"""The survey as an Excel workbook, with the summary tables first."""

from pathlib import Path

import pandas as pd
import xlsxwriter

from surfacevis import outputs
from surfacevis.errors import UserError
from surfacevis.survey.result import Survey

_MAX_ROWS, _MAX_CHARACTERS = 1_048_575, 32_767
_WIDTHS = (10, 40)
_ALL_ROADS = "(all roads)"


def write_workbook(path: Path, survey: Survey, layers: dict[str, pd.DataFrame]) -> None:
    total = survey.total.to_frame().T.assign(highway=_ALL_ROADS)
    sheets: dict[str, pd.DataFrame] = {name: layers[name] for name in ("streets", "districts") if name in layers}
    sheets |= {"road_kinds": pd.concat([survey.road_kinds, total])} | layers
    for name, table in sheets.items():
        if len(table) > _MAX_ROWS:
            raise UserError(f"There are {len(table):,} {name}, too many for Excel. Write a .gpkg, or use --area.")
    with outputs.replacing(path) as partial, xlsxwriter.Workbook(partial, {"constant_memory": True}) as book:
        heading = book.add_format({"bold": True, "bottom": 1})
        for name, table in sheets.items():
            _fill(book.add_worksheet(name), table, heading)


def _fill(sheet: xlsxwriter.worksheet.Worksheet, table: pd.DataFrame, heading: xlsxwriter.format.Format) -> None:
    # By default, XlsxWriter turns text that starts with = or {= into a formula, and URLs into links.
    sheet.add_write_handler(
        str, lambda _, row, column, text, *style: sheet.write_string(row, column, text[:_MAX_CHARACTERS], *style)
    )
    for column, (name, values) in enumerate(table.items()):
        longest = max([len(str(name)) + 2, *map(len, values.head(200).dropna().astype(str))])
        sheet.set_column(column, column, min(max(longest + 2, _WIDTHS[0]), _WIDTHS[1]))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(table), len(table.columns) - 1)
    sheet.write_row(0, 0, list(table.columns), heading)
    for row, cells in enumerate(table.astype(object).where(table.notna(), None).itertuples(index=False), 1):
        sheet.write_row(row, 0, cells)
