//! Indentation, and the alignment of equals signs and trailing comments.

use super::spacing::spaced;
use super::{Word, words};
use crate::token::Kind;

/// A line as three cells, of which the last two line up with those of its neighbours.
struct Line<'a> {
    /// What is written so far, and its width.
    text: String,
    columns: usize,
    /// From an equals sign whose value ends on this line.
    value: &'a [Word<'a>],
    comment: &'a [Word<'a>],
}

impl Line<'_> {
    fn pad_to(&mut self, columns: usize) {
        self.text.extend(std::iter::repeat_n(' ', columns - self.columns));
        self.columns = columns;
    }

    fn write(&mut self, cell: &[Word]) {
        for (index, word) in cell.iter().enumerate() {
            if index > 0
                && spaced(index.checked_sub(2).map(|at| cell[at].kind), &cell[index - 1], word)
            {
                self.pad_to(self.columns + 1);
            }
            self.text.push_str(word.text);
            self.columns += crate::text::columns(word.text);
        }
    }
}

/// Spaces the tokens of a text of at most [`crate::MAX_FILE_BYTES`], which need not parse.
pub fn lay_out(text: &str) -> String {
    let words = words(text);
    let mut indents = Indents::default();
    let mut lines: Vec<Line> =
        words.split_inclusive(Word::ends_line).map(|line| start_line(line, &mut indents)).collect();
    align(&mut lines, |line| line.value);
    align(&mut lines, |line| line.comment);
    let mut formatted: String = lines.into_iter().map(|line| line.text).collect();
    // The peers keep white space that no line break follows, each tab as a space.
    let end = words
        .last()
        .map_or(text.len() - text.trim_start_matches('\u{feff}').len(), |w| w.start + w.text.len());
    formatted.extend(std::iter::repeat_n(' ', text.len() - end));
    formatted
}

fn start_line<'a>(words: &'a [Word<'a>], indents: &mut Indents) -> Line<'a> {
    let has_comment = matches!(words, [_, .., last] if last.kind == Kind::Comment);
    let (code, comment) = words.split_at(words.len() - usize::from(has_comment));
    let equals = code.iter().position(|word| word.kind == Kind::Assign);
    let (lead, value) =
        code.split_at(equals.filter(|&at| opened(&code[at..]) == 0).unwrap_or(code.len()));

    let mut line = Line { text: String::new(), columns: 0, value, comment };
    if lead.first().is_some_and(|first| first.kind != Kind::Newline) {
        line.pad_to(2 * indents.level_of_line(opened(lead)));
    }
    line.write(lead);
    line
}

/// How many more brackets these words open than they close, before any heredoc.
fn opened(words: &[Word]) -> isize {
    words.iter().take_while(|word| word.kind != Kind::OpenHeredoc).map(Word::nesting).sum()
}

/// Writes one cell of every line, at a common column within each run of lines that have it.
fn align<'a>(lines: &mut [Line<'a>], cell: fn(&Line<'a>) -> &'a [Word<'a>]) {
    for run in lines.split_mut(|line| cell(line).is_empty()) {
        let column = run.iter().map(|line| line.columns).max().unwrap_or(0) + 1;
        for line in run {
            line.pad_to(column);
            line.write(cell(line));
        }
    }
}

/// For each level of indentation, how many of the brackets that began it are still open.
#[derive(Default)]
struct Indents(Vec<isize>);

impl Indents {
    /// A line indents those after it by one level, however many brackets it opens.
    fn level_of_line(&mut self, mut opened: isize) -> usize {
        if opened > 0 {
            self.0.push(opened);
            return self.0.len() - 1;
        }
        while opened < 0
            && let Some(innermost) = self.0.pop()
        {
            opened += innermost;
            if opened > 0 {
                self.0.push(opened);
            }
        }
        self.0.len()
    }
}
