-- Reads {markdown = {...}, formulas = {...}} as JSON on standard input, and writes the Markdown
-- as HTML and the LaTeX formulas as Typst. This reader and these writers load no file and no URL.
local job = pandoc.json.decode(io.read("a"), false)
local dialect = "commonmark+pipe_tables+strikeout+task_lists+autolink_bare_uris"
local options = pandoc.WriterOptions({ wrap_text = "none", highlight_method = "none" })

local html = pandoc.List(job.markdown):map(function(source)
  -- Without a final newline, a table at the end of a cell loses its last row.
  return pandoc.write(pandoc.read(source .. "\n", dialect), "html", options)
end)
local formulas = pandoc.List(job.formulas):map(function(latex)
  local formula = pandoc.Plain(pandoc.Math("DisplayMath", latex))
  local converted, typst = pcall(pandoc.write, pandoc.Pandoc(formula), "typst", options)
  return converted and typst or ""
end)
io.write(pandoc.json.encode({ html = html, formulas = formulas }))
