vim.filetype.add({ extension = { tir = "tir" } })
vim.api.nvim_create_autocmd("Syntax", { pattern = "tir", command = "runtime! syntax/python.vim" })
vim.lsp.config("tirflat", { cmd = { "tirflat", "lsp" }, filetypes = { "tir" } })
vim.lsp.enable("tirflat")
