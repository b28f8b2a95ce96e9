/* The report's style sheet. The colours can be told apart with the common kinds of colour blindness. */
#pragma once

#define REPORT_STYLE                                                                                         \
    ":root{color-scheme:light "                                                                              \
    "dark;--text:#1c2128;--faint:#59636e;--line:#d8dee4;--page:#fff;--panel:#f5f7f9}\n"                      \
    "@media(prefers-color-scheme:dark){:root{--text:#e4e9ee;--faint:#9aa5b1;--line:#353d47;--page:#12161b;"  \
    "--panel:#1b2129}}\n"                                                                                    \
    "body{margin:0 auto;max-width:66rem;padding:1.5rem 1rem 3rem;font:15px/1.5 system-ui,sans-serif;"        \
    "color:var(--text);background:var(--page)}\n"                                                            \
    "h1{margin:0;font-size:1.6rem}h2{margin:2.2rem 0 .4rem;font-size:1.15rem}\n"                             \
    "p,small,th,dt{color:var(--faint)}p{margin:.3rem 0 .7rem;overflow-wrap:anywhere}\n"                      \
    "dl{display:grid;grid-template-columns:repeat(auto-fit,minmax(9.5rem,1fr));gap:.7rem;margin:1.2rem 0}\n" \
    "dl div{padding:.7rem 1rem;border-radius:6px;background:var(--panel)}\n"                                 \
    "dd{margin:0;font-size:1.6rem;font-weight:600}\n"                                                        \
    "figure{display:grid;grid-template-columns:auto minmax(0,1fr);gap:0 .5rem;margin:0}\n"                   \
    "figcaption{grid-column:1/3;display:flex;flex-wrap:wrap;gap:0 1.2rem;align-items:baseline;"              \
    "margin-bottom:1rem}\n"                                                                                  \
    "figcaption i{display:inline-block;width:.7em;height:.7em;margin-right:.4em;border-radius:2px}\n"        \
    "figcaption small{margin-left:auto}\n"                                                                   \
    ".scale,.times{display:flex;font-size:.78rem;color:var(--faint)}\n"                                      \
    ".scale{flex-direction:column;justify-content:space-between;text-align:right;line-height:0}\n"           \
    ".times{grid-column:2}.times span{flex:1;padding:.2rem .3rem 0;border-left:1px solid var(--line)}\n"     \
    ".bars{display:flex;height:11rem;border-bottom:1px solid var(--faint);"                                  \
    "background:linear-gradient(var(--line) 1px,transparent 1px) 0 0/100% 50%}\n"                            \
    ".bars div{flex:1;display:flex;flex-direction:column-reverse;margin-right:1px}\n"                        \
    ".bars div[title]:hover{background:var(--line)}.bars i{min-height:1px}\n"                                \
    "i{print-color-adjust:exact}.blue{background:#5b9bd5}.amber{background:#e9b02e}.red{background:#c9401f}" \
    "\n"                                                                                                     \
    ".purple{background:#6f4aa8}.grey{background:#9aa5b1}\n"                                                 \
    ".wide{overflow-x:auto}table{width:100%;border-collapse:collapse}th{font-weight:500}\n"                  \
    "th,td{padding:.35rem .6rem;border-bottom:1px solid var(--line);text-align:left;vertical-align:top}\n"   \
    "td{overflow-wrap:anywhere;min-width:4.5rem}td:first-child{min-width:8rem}\n"                            \
    ".n{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}\n"                            \
    "details{border-bottom:1px solid var(--line);padding:.4rem .6rem}\n"                                     \
    "summary{cursor:pointer;overflow-wrap:anywhere}summary span{float:right}\n"                              \
    "pre,code{font:.87rem/1.45 ui-monospace,monospace}\n"                                                    \
    "pre{margin:0 0 .7rem;padding:.6rem .8rem;border-radius:6px;background:var(--panel);overflow-x:auto}\n"
