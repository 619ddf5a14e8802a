-- Starts mindport's language server for Python buffers. Save as ~/.config/nvim/plugin/mindport.lua.
local client

vim.api.nvim_create_autocmd("FileType", {
  pattern = "python",
  group = vim.api.nvim_create_augroup("mindport", {}),
  callback = function(event)
    -- One server does for all projects, since it finds each file's settings by itself.
    local config = { name = "mindport", cmd = { "mindport", "lsp" }, root_dir = vim.fn.getcwd() }
    if vim.lsp.start then
      vim.lsp.start(config, { bufnr = event.buf })
    else -- Neovim 0.7
      client = client or vim.lsp.start_client(config)
      vim.lsp.buf_attach_client(event.buf, client)
    end
  end,
})
