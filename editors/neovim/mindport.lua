-- Starts mindport's language server for Python buffers. Save as ~/.config/nvim/plugin/mindport.lua (Neovim 0.8+).
vim.api.nvim_create_autocmd("FileType", {
  pattern = "python",
  group = vim.api.nvim_create_augroup("mindport", {}),
  callback = function(event)
    local folder = vim.fs.dirname(vim.api.nvim_buf_get_name(event.buf))
    local mark = vim.fs.find({ "pyproject.toml", ".git" }, { path = folder, upward = true })[1]
    vim.lsp.start({
      name = "mindport",
      cmd = { "mindport", "lsp" },
      root_dir = mark and vim.fs.dirname(mark) or vim.fn.getcwd(),
    })
  end,
})
