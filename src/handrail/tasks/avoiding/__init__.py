"""D3IL's avoiding task (Jia et al., ICLR 2024): a rod goes between six pillars that only the policy knows."""
