"""What `convert` and `check` share: from their options to a report, and from that to what they print."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from transform.cli.options import chosen_settings
from transform.cli.output import library_progress, print_diagnostics, print_wheels, progress_bar
from transform.cli.summary import summary_lines
from transform.common.collector import collector_paused
from transform.project.batch import convert_tree
from transform.project.converter import Converter
from transform.project.exclusion import Exclusion
from transform.project.files import absolute
from transform.project.layout import project_root
from transform.project.report import Report
from transform.project.settings import SettingsFinder
from transform.rulebook.book import RuleBook
from transform.syntax.parsing import SourceError


@dataclass
class Run:
    book: RuleBook
    stdin_filename: Path | None
    assume_torch: bool
    exclude: tuple[str, ...]
    config: Path | None
    isolated: bool
    output_format: str
    report: Path | None
    jobs: int | None
    graph: bool = False

    def batch(
        self,
        paths: tuple[Path, ...],
        output: Path | None = None,
        in_place: bool = False,
        force: bool = False,
        libraries: Mapping[str, Path] | None = None,
    ) -> Report:
        settings = chosen_settings(self.config, self.isolated)
        with progress_bar() as progress, collector_paused(freezes=libraries is None):
            return convert_tree(
                paths,
                output,
                in_place=in_place,
                force=force,
                book=self.book,
                assume_torch=self.assume_torch,
                jobs=self.jobs,
                progress=progress,
                settings=settings,
                exclude=self.exclude,
                keep_originals=self.report is not None,
                libraries=libraries,
                graph=self.graph,
            )

    def batch_with_libraries(self, paths: tuple[Path, ...], output: Path | None, force: bool, python: str) -> Report:
        """Without `output`, in place: the wheels then go into the project's folder."""
        from transform.libraries.building import WheelBuilder
        from transform.libraries.needs import Needs
        from transform.project.installed import Environment

        first = absolute(paths[0])
        home = output or (min(first, project_root(first / "_")) if first.is_dir() else project_root(first))
        environment = Environment.of(python, self.book.policies)
        finder = SettingsFinder(chosen_settings(self.config, self.isolated))
        converter = Converter(self.book, self.assume_torch, finder=finder)
        book = converter.book_of(first / "_")
        builder = WheelBuilder(environment, book, home / "wheels", Report(), self.jobs, library_progress)
        needs = Needs(builder, converter)
        needs.find(paths, self.exclude)
        report = self.batch(paths, output, output is None, force, builder.chosen)
        builder.build()
        needs.write_requirements(force)
        print_wheels(builder.folder, {name.file: state for name, state in builder.wheels.items()})
        problems = builder.report.diagnostics
        report.diagnostics += [one for one in problems if not finder.of_file(first / "_").ignores(one.code)]
        return report

    def standard_input(self, paths: tuple[Path, ...]) -> tuple[Report, bool]:
        """The report, which has the input as its one original, and whether the result needs new helpers."""
        if len(paths) > 1:
            raise click.UsageError("- stands alone, and its result goes to standard output.")
        path, name = self.stdin_filename, self.stdin_filename or Path("-")
        finder = SettingsFinder(chosen_settings(self.config, self.isolated))
        settings = finder.of_file(name)
        source = sys.stdin.buffer.read()
        report = Report([name], originals={name: source})
        if path and Exclusion(finder, self.exclude).excludes(absolute(path)):
            return report, False
        try:
            converter = Converter(
                self.book, self.assume_torch, finder=SettingsFinder(settings), checks_graph=self.graph
            )
            result = converter.convert(source, path)
        except SourceError as error:
            report.diagnostics = [error.diagnostic(path)]
            return report, False
        report.diagnostics, report.uses = list(result.diagnostics), result.uses
        report.converted[name] = result.uses.total()
        report.changes = {name: result.data} if result.changed else {}
        return report, result.changed and bool(result.helpers)

    def print_diagnostics(self, report: Report, is_pending: bool, err: bool) -> None:
        if self.output_format == "text":
            print_diagnostics(report, err)
            return
        from transform.reports.formats import FORMATS

        click.echo(FORMATS[self.output_format](report, is_pending).encode(errors="replace"), nl=False, err=err)

    def finish(self, report: Report, verb: str | None, paths: Sequence[Path] = (), output: Path | None = None) -> None:
        """With a verb, sum up."""
        if verb:
            click.echo("\n".join(summary_lines(report, verb, paths, output)), err=True)
        if self.report:
            from transform.reports.page import write_page

            write_page(report, self.report)
