//! Shows rustc's errors and panics at the lines of the cell.

use evcxr::{CompilationError, Error};

pub fn describe(error: &Error, cell: &str) -> String {
    match error {
        Error::CompilationErrors(errors) => {
            errors.iter().map(|error| compilation(error, cell)).collect::<Vec<_>>().join("\n")
        }
        Error::SubprocessTerminated(cause) => {
            format!("{}\nRust's variables are lost; its functions and crates are kept.", cause.trim())
        }
        other => other.to_string(),
    }
}

fn excerpt(cell: &str, line: usize) -> Option<String> {
    Some(format!("  line {line}\n    {}", cell.lines().nth(line.checked_sub(1)?)?))
}

fn compilation(error: &CompilationError, cell: &str) -> String {
    let code = error.code().map_or(String::new(), |code| format!("[{code}]"));
    let mut parts = vec![format!("{}{code}: {}", error.level(), error.message())];
    for message in error.spanned_messages() {
        // The first line is where the magic was, and holds the code for the arrays.
        if let Some((span, excerpt)) = message
            .span
            .filter(|span| span.start_line > 1)
            .and_then(|span| Some((span, excerpt(cell, span.start_line)?)))
        {
            let width =
                if span.end_line == span.start_line { span.end_column.saturating_sub(span.start_column) } else { 1 };
            let carets = " ".repeat(span.start_column + 3) + &"^".repeat(width.max(1));
            parts.push(format!("{excerpt}\n{carets} {}", message.label).trim_end().to_owned());
        }
    }
    let hints = error.help().into_iter().chain(error.evcxr_extra_hint().map(str::to_owned));
    parts.extend(hints.map(|hint| format!("help: {hint}")));
    parts.join("\n")
}

/// `record` is the file and line of a panic and then its message, each on a line. The cell was compiled as `generated`.
pub fn panic(record: &str, generated: &str, cell: &str) -> String {
    let mut parts = record.splitn(3, '\n');
    let (file, line, message) = (parts.next(), parts.next(), parts.next().unwrap_or(""));
    let place = || {
        let number: usize = line.filter(|_| file == Some("src/lib.rs"))?.parse().ok()?;
        let text = generated.lines().nth(number.checked_sub(1)?)?;
        let own =
            cell.lines().enumerate().skip(1).filter(|(_, own)| !own.trim().is_empty() && text.contains(own.trim()));
        excerpt(cell, own.max_by_key(|(_, own)| own.trim().len())?.0 + 1)
    };
    [format!("panicked: {message}")].into_iter().chain(place()).collect::<Vec<_>>().join("\n")
}
