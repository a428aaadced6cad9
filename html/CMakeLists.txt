# Pages that the daemon serves and the client writes.
ingot_library(ingot_html DEPS ingot_proto ingot_support)
ingot_embed(ingot_html HtmlAssets assets)
