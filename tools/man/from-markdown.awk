# Turns a page of docs/ into the body of a man page, so that the two cannot differ. It knows
# headings, paragraphs, code, links, and tables whose first column names what the row is about.

function escaped(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    gsub(/~/, "\\(ti", text)
    return "\\&" text
}

function styled(text,    link) {
    while (match(text, /\[[^]]*\]\([^)]*\)/)) {
        link = substr(text, RSTART + 1, RLENGTH - 2)
        sub(/\]\(/, " (docs/", link)
        text = substr(text, 1, RSTART - 1) link ")" substr(text, RSTART + RLENGTH)
    }
    text = escaped(text)
    while (sub(/`/, "\\fB", text))
        sub(/`/, "\\fR", text)
    return text
}

function print_row(    cells, count, column) {
    count = split(substr($0, 3, length($0) - 4), cells, / \| /)
    print ".TP\n" styled(cells[1]) "\n" styled(cells[count])
    for (column = 2; column < count; column++)
        print ".br\n" styled(toupper(substr(titles[column], 1, 1)) substr(titles[column], 2) ": " cells[column])
}

/^```/             { print((in_code = !in_code) ? ".PP\n.RS\n.EX" : ".EE\n.RE"); next }
in_code            { print escaped($0); next }
/^# /              { print ".SH DESCRIPTION"; next }
/^## /             { print ".SH " toupper(substr($0, 4)); next }
/^### /            { print ".SS " substr($0, 5); next }
/^$/               { in_table = in_paragraph = 0; next }
/^\|/ && !in_table { in_table = split(substr($0, 3), titles, / \| /); next }
/^\|-/             { next }
/^\|/              { print_row(); next }
                   { print (in_paragraph++ ? "" : ".PP\n") styled($0) }
